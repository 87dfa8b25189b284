volatile int device[2];
