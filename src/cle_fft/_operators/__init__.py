"""The building blocks of the operations and of the drop-in functions, for checked arguments."""
