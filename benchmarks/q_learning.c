/* The yardstick for speed: simulate a POMDP and learn a dense Q table, in one plain loop. */
#include <stdint.h>

static uint64_t seed = 1;

static inline double uniform(void) { /* SplitMix64 */
    uint64_t z = (seed += 0x9E3779B97F4A7C15);
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return ((z ^ (z >> 31)) >> 11) * 0x1p-53;
}

static inline int scan(const double *cumulative, int count) {
    double draw = uniform();
    int index = 0;
    while (index < count - 1 && draw >= cumulative[index]) index++;
    return index;
}

/* The tables are dense, with cumulative probabilities along their last axis. `windows` is the
   number of rows of `q` and of `visits`. */
void q_learning(int states, int actions, int observations, int windows, const double *start,
                const double *transitions, const double *emissions, const double *rewards,
                double discount, long steps, int restart, double *q, double *visits) {
    for (long episode = 0; episode < steps / restart; episode++) {
        int state = scan(start, states);
        unsigned window = 0;
        for (int step = 0; step < restart; step++) {
            int action = (int)(uniform() * actions);
            double reward = rewards[action * states + state];
            state = scan(transitions + (long)(action * states + state) * states, states);
            int seen = scan(emissions + (long)(action * states + state) * observations, observations);
            unsigned next = ((window * actions + action) * observations + seen) % windows;

            double best = q[next * actions];
            for (int other = 1; other < actions; other++)
                if (q[next * actions + other] > best) best = q[next * actions + other];
            unsigned cell = window * actions + action;
            q[cell] += (reward + discount * best - q[cell]) / (1 + (1 - discount) * visits[cell]++);
            window = next;
        }
    }
}
