"""What `audit` finds in a set: related pictures, poor images and shortcuts."""
