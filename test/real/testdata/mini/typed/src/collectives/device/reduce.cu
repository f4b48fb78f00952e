#include "common.h"

IMPL_COLL_R(Reduce);
