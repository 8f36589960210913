"""What any compiled, threaded program needs: Numba's options, vector instructions, threads and timing."""
