"""What a log can tell: intervals, verdicts, and the conditions of the theory."""
