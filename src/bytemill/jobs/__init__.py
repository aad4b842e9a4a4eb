"""Work units, run on threads, ranks or Ray. Nothing here knows what the work is."""
