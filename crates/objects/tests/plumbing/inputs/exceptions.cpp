// Call-site tables, COMDAT groups and type units.
struct Guard {
  int id;
  ~Guard();
};
int risky(int);

template <int Step> __attribute__((noinline)) int guarded(int value) {
  Guard guard{value};
  try {
    return risky(value) + risky(Step);
  } catch (int code) {
    return risky(code);
  }
}

int both(int value) {
  Guard guard{1};
  return guarded<1>(value) + guarded<2>(value);
}
