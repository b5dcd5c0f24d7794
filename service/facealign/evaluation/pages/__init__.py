"""Reports as pages that stand alone: no script, and nothing loaded from anywhere."""
