inline int netListen(int device, int flags) { return device + flags; }
