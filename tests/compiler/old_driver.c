// All that a worker asks of the driver, as one for CUDA 12.4 would answer.
int cuDriverGetVersion(int* version) {
  *version = 12040;
  return 0;
}
