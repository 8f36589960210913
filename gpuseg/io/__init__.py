"""Pictures, video, labels and tables on disk. Nothing else in gpuseg opens a user's file."""
