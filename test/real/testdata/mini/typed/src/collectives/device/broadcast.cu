#include "common.h"

IMPL_COLL_C(Broadcast);
