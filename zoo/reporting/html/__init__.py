"""The markup of a page: its frame, its blocks and its mathematics."""
