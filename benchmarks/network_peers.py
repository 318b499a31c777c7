"""The peers' side of network.py. Runs in their environment: takes a JSON request, and prints a JSON answer last."""

import json
import sys
import time

import gymnasium
import numpy as np
import torch


def mean_return(act, episodes=20):
    """Play CartPole from fixed starts."""
    env, total = gymnasium.make("CartPole-v1"), 0.0
    for seed in range(episodes):
        observation, over = env.reset(seed=1000 + seed)[0], False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(int(act(observation)))
            total, over = total + reward, terminated or truncated
    return total / episodes


def fastest_threads(train):
    """Give PyTorch the number of threads that suits it."""
    seconds = {}
    for threads in (torch.get_num_threads(), 1):
        torch.set_num_threads(threads)
        train()
        start = time.perf_counter()
        train()
        seconds[threads] = time.perf_counter() - start
    torch.set_num_threads(min(seconds, key=seconds.get))


def offline(arrays, method, hidden, batch, steps, seeds, rate, interval):
    import d3rlpy

    dataset = d3rlpy.dataset.MDPDataset(**np.load(arrays), action_space=d3rlpy.ActionSpace.DISCRETE)

    def train(steps):
        learner = {"dqn": d3rlpy.algos.DQNConfig, "cql": d3rlpy.algos.DiscreteCQLConfig}[method](
            batch_size=batch,
            learning_rate=rate,
            target_update_interval=interval,
            encoder_factory=d3rlpy.models.VectorEncoderFactory(hidden),
            observation_scaler=scaler,
        ).create()
        learner.build_with_dataset(dataset)
        start = time.perf_counter()
        for _ in range(steps):  # `fit` does the same, and logs besides.
            learner.update(dataset.sample_transition_batch(batch))
        return learner, steps / (time.perf_counter() - start)

    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    scaler.fit_with_transition_picker(dataset.episodes, dataset.transition_picker)
    fastest_threads(lambda: train(50))
    for seed in range(seeds):
        d3rlpy.seed(seed)
        learner, speed = train(steps)
        yield speed, mean_return(lambda observation, learner=learner: learner.predict(observation[None])[0])


def online(hidden, batch, every, steps, rate):
    from stable_baselines3 import DQN

    def train(steps, seed):
        learner = DQN(
            "MlpPolicy",
            "CartPole-v1",
            learning_rate=rate,
            batch_size=batch,
            train_freq=20 * every,
            gradient_steps=20,
            target_update_interval=20 * every,
            learning_starts=200,
            exploration_fraction=0.16,
            policy_kwargs={"net_arch": hidden},
            seed=seed,
        )
        start = time.perf_counter()
        learner.learn(steps)
        return learner, steps / (time.perf_counter() - start)

    fastest_threads(lambda: train(500, 0))
    for seed, count in enumerate(steps):
        learner, speed = train(count, seed)
        yield speed, mean_return(lambda seen, learner=learner: learner.predict(seen, deterministic=True)[0])


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    print(json.dumps(list({"offline": offline, "online": online}[request.pop("job")](**request))))
