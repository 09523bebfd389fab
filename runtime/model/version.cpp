#include "model/version.hpp"

const char* clsel::version() { return CLSEL_VERSION; }
