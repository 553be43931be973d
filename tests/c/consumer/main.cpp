#include <hmmc.h>

#include <cmath>
#include <vector>

int main()
{
    const double one = 1, rate = 2, count = 3;
    const hmmc_factor factor = {"poisson", 1, 1, &rate};
    hmmc_spec spec = {};
    spec.n_states = spec.n_factors = 1;
    spec.start = spec.transitions = &one;
    spec.factors = &factor;
    hmmc_model *model = nullptr;
    if (hmmc_model_new(&spec, &model)) return 1;

    std::vector<char> memory(hmmc_filter_size(model));
    hmmc_filter *filter = nullptr;
    double in_batch = 0, in_step = 0;
    bool failed = hmmc_score(model, &count, 1, &in_batch) ||
                  hmmc_filter_init(model, memory.data(), memory.size(), &filter) ||
                  hmmc_filter_update(filter, &count, &in_step);
    hmmc_model_free(model);
    const double expected = std::log(8.0 / 6) - 2;
    return failed || std::fabs(in_batch - expected) > 1e-14 ||
           std::fabs(in_step - expected) > 1e-14;
}
