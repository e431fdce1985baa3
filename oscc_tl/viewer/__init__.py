"""`view`: a private page on which a pathologist looks at the cases behind a result."""
