"""Many runs, one answer: `study`, `tune`, `recommend`, `diagnose` and `check`."""
