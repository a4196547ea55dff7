"""From scans to results: windows, mirrors, post-processing and the model file."""
