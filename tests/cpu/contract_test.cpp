// The CPU's backend against its contract.
#include <retape/core/backend_contract.hpp>
#include <retape/cpu/backend.hpp>

namespace contract_test {

namespace contract = retape::detail::contract;

static_assert(contract::CompleteBackend<retape::Cpu>);
static_assert(!contract::ServesType<retape::detail::StorageBackend<retape::Cpu>, float>);

}  // namespace contract_test
