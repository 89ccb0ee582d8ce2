"""One loader for each file format. All of them give the same structure."""
