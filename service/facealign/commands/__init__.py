"""The commands of `facealign`. Each imports what it needs only when it runs."""
