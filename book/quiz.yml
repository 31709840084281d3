# Each question has one right option, and every option says why.
vectorize:
  - ask: "`venv.step` returns `dones[0] == True`. What is `obs[0]`?"
    lesson: 1
    options:
      - wrong: The episode's last observation
        why: That one is in `infos[0]["terminal_observation"]`. The env has already been reset.
      - right: The next episode's first observation
        why: A VecEnv resets inside the step that ends an episode.
      - wrong: Zeros, until you call `reset`
        why: You never reset a single env of a VecEnv. It has done so itself.
  - ask: Why can eight envs in a `DummyVecEnv` collect steps faster than one?
    lesson: 2
    options:
      - wrong: They step on eight cores
        why: They step one after another, in one process.
      - wrong: They share their observations
        why: The envs are independent. What they share is the call of the policy.
      - right: One call of the policy serves all eight
        why: A batch of eight costs little more than a batch of one.
  - ask: You go from one env to eight and keep `eval_freq=10_000`. How many env steps lie between evaluations?
    lesson: 2
    options:
      - right: 80,000
        why: The callback is called once for each step of the VecEnv, which steps all eight envs.
      - wrong: 10,000
        why: That would hold if it counted env steps, as `total_timesteps` does. It counts vector steps.
      - wrong: 1,250
        why: That is the value to give `eval_freq`, to keep 10,000 env steps between evaluations.
  - ask: A step of your env takes 20 microseconds. What does `SubprocVecEnv` do to its speed?
    lesson: 3
    options:
      - wrong: It multiplies it by the number of cores
        why: That is the limit for steps that cost far more than a message.
      - right: It lowers it
        why: The messages to and from each worker cost more than such a step.
      - wrong: Nothing, since both classes give the same data
        why: The data is the same, but every step now crosses a pipe twice.
  - ask: Envs take a fifth of your training time. You make them ten times as fast. What do you gain?
    lesson: 4
    options:
      - wrong: Ten times the speed
        why: The other four fifths take as long as before.
      - wrong: Twice the speed
        why: Even envs that took no time would give only 1 / 0.8, which is 1.25.
      - right: About 1.2 times the speed
        why: The run now takes 0.8 + 0.02 of its old time.
normalize:
  - ask: What does `VecNormalize` do to rewards?
    lesson: 5
    options:
      - wrong: It subtracts their mean and divides by their standard deviation
        why: That is what it does to observations. Rewards keep their sign.
      - wrong: Nothing, unless you ask
        why: "`norm_reward` is on by default."
      - right: It divides them by the spread of the discounted return
        why: It also clips them, and never centres them.
  - ask: What does `model.save` leave out by default, for an agent that trained under `VecNormalize`?
    lesson: 6
    options:
      - right: The running mean and variance
        why: They belong to the wrapper. Set `model.statistics` before `learn`, and every zip holds them.
      - wrong: Nothing, since the weights have absorbed the scale
        why: The weights have only ever seen normalized values, and still expect them.
      - wrong: The optimizer's state
        why: That is in the zip. The statistics are not.
  - ask: What does `VecNormalize.load(path, VecNormalize(venv))` give you?
    lesson: 6
    options:
      - wrong: The inner wrapper, filled with the saved statistics
        why: "`load` always makes a new wrapper around what you pass."
      - right: An env that normalizes twice
        why: No error tells you so. Pass the bare VecEnv.
      - wrong: An error
        why: Only the observation's shape is checked, and it matches.
  - ask: Which of these does `EvalCallback` do for you?
    lesson: 7
    options:
      - wrong: It freezes the eval env
        why: You must pass `training=False` yourself.
      - wrong: It saves the statistics with the best model
        why: It saves the zip alone, which holds them only if you have set `model.statistics`.
      - right: It copies the statistics before each evaluation
        why: It copies `obs_rms` and `ret_rms`, and no setting.
  - ask: Three machines run at 30, 60 and 90 °C, and a fan must start above 60 °C on any of them. Which statistics do you use?
    lesson: 8
    options:
      - wrong: One set for each machine
        why: Every machine would then look average, and the policy could not tell 30 from 90.
      - right: One set for all three
        why: A raw value means the same everywhere, so the differences are information.
      - wrong: The set of the machine that trained last
        why: The other two would lie many standard deviations from its mean, or be clipped.
deploy:
  - ask: What does a trained agent need at inference, besides its weights?
    lesson: 9
    options:
      - wrong: A VecEnv
        why: "`predict` takes a single observation from anywhere."
      - right: The observation statistics
        why: Apply the formula by hand, or through a frozen wrapper.
      - wrong: The observation and reward statistics
        why: The policy never receives a reward, so its scale cannot matter.
  - ask: Your loop stops as soon as `dones[0]` is true. Has the VecEnv called your machine's `reset`?
    lesson: 9
    options:
      - right: Yes, inside that last step
        why: Use the plain env if `reset` moves the machine.
      - wrong: No, it does so at the next step
        why: Gymnasium's vector envs do that by default. SB3's VecEnvs reset in the same step.
      - wrong: Only if the episode terminated
        why: A time limit triggers it too.
  - ask: You trained SAC under `VecNormalize`, on an env with actions from -2 to 2, and export the actor's network alone. What goes wrong?
    lesson: 10
    options:
      - wrong: It fails to load without SB3
        why: It loads and runs, which is what makes this fault hard to notice.
      - wrong: Only normalization is missing
        why: The network's output also stops at ±1.
      - right: It gets raw inputs, and its actions are not rescaled
        why: Both steps lie outside the network.
  - ask: You load your best model with no env. Where should a packaging tool look for its statistics?
    lesson: 11
    options:
      - wrong: "`model.get_vec_normalize_env()`"
        why: For a model with no env, that is `None`.
      - right: On an eval env onto which you loaded the saved statistics
        why: "`unwrap_vec_normalize` finds the wrapper there at any depth."
      - wrong: On a new `VecNormalize`
        why: It would upload a mean of 0 and a variance of 1.
  - ask: After loading, an agent plays badly, and many of its inputs are exactly 10. What is the likely cause?
    lesson: 12
    options:
      - wrong: The env has no `VecNormalize`
        why: Then nothing would clip, and you would see the raw values.
      - wrong: The monitor is outside the wrapper
        why: That changes the reported return, and no observation.
      - right: The wrapper's statistics are new, or another env's
        why: 10 is the default clip value, so the readings lie far from the wrapper's mean.
