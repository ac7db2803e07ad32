"""What any program needs: errors, options, times, the output guard, progress and the cluster."""
