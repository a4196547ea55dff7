"""From the training cases and the time allowed to every decision of a run."""
