"""What any layer may use: sizes, atomic files, progress and the platform."""
