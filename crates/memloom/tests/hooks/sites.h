static inline void put_plain(int *at) { *at = 1; }
