#pragma once

namespace clsel {

/// As in "1.2.3".
const char* version();

}  // namespace clsel
