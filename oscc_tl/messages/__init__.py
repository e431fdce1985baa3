"""What the package has to say, as data: errors, warnings and progress. Nothing here prints."""
