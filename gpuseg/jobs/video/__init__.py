"""The parts of a job on clips: finding, opening and labelling them, their outputs and their checkpoints."""
