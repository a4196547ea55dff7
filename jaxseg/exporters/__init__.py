"""A trained network in other tools' formats, and a statement of how to use it."""
