"""What any long job needs: output files, progress, processes and resuming."""
