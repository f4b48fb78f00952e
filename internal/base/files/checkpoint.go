package files

// Checkpoint is called before each step that writes. Tests replace it, to kill the process there.
var Checkpoint = func() {}
