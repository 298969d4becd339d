// Linked against the real library, from which dlsym takes every other function.
int nvrtcVersion(int* major, int* minor) {
  *major = VERSION / 1000;
  *minor = VERSION % 1000 / 10;
  return 0;
}
