"""From files to batches and back: finding, reading, splitting, preparing and writing cases."""
