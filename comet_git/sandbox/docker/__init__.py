"""Internal. The Docker sandbox. Import it lazily: the SDK is slow to load."""
