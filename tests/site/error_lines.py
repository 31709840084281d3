"""Provoke real failures, and write what Python printed to `error_lines.json`, for the search tests.

    pip install sbx-rl
    pip install --no-deps --target OLD_NUMPY numpy==1.24.4
    python -m tests.site.error_lines OLD_NUMPY OLD_ZIP

OLD_ZIP is a PPO model that an older Python saved, such as one from DLR-RM/rl-trained-agents.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from tests.scripts import attempt
from tools.paths import ROOT

START = """
import pickle, subprocess, sys
from pathlib import Path
import gymnasium as gym, numpy as np, torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import FakeImageEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import *

def bare(n=1):
    return make_vec_env("Pendulum-v1", n)

def evaluate_on(eval_env, env):
    PPO("MlpPolicy", env, n_steps=64).learn(1, EvalCallback(eval_env, eval_freq=40))

def changed(**spaces):
    env = gym.make("Pendulum-v1")
    for name, space in spaces.items():
        setattr(env, name, space)
    return env

venv = VecNormalize(bare())
model = PPO("MlpPolicy", venv)
model.save("model.zip")
venv.save("stats.pkl")
"""
ONE_WORKER = 'workers = SubprocVecEnv([lambda: gym.make("Pendulum-v1")], "fork"); workers.reset()\n'
UNREGISTERED = """
if __name__ == "__main__":
    gym.register("MyEnv-v0", "gymnasium.envs.classic_control:PendulumEnv")
    SubprocVecEnv([lambda: gym.make("MyEnv-v0")])
"""
WHOLE_POLICY = """
class Deterministic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.policy = model.policy
    def forward(self, obs):
        return self.policy(obs, deterministic=True)
torch.onnx.export(Deterministic(), torch.zeros(1, 3), "policy.onnx", opset_version=17)
"""
OTHER_BUFFER = """
SAC("MlpPolicy", bare(), buffer_size=8).save_replay_buffer("buffer.pkl")
sac = SAC("MlpPolicy", bare(2), buffer_size=8)
sac.load_replay_buffer("buffer.pkl")
sac.learn(4)
"""
NO_MODULE = """
Path("my_extractors.py").write_text(
    "from stable_baselines3.common.torch_layers import *\\nclass Mine(FlattenExtractor): pass"
)
sys.path.append(".")
from my_extractors import Mine
PPO("MlpPolicy", venv, policy_kwargs=dict(features_extractor_class=Mine)).save("custom")
sys.path.pop(), sys.modules.pop("my_extractors")
PPO.load("custom")
"""
HER = """
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.envs import BitFlippingEnv
env = BitFlippingEnv(continuous=True)
SAC("MultiInputPolicy", env, buffer_size=8, replay_buffer_class=HerReplayBuffer).save("her")
SAC.load("her")
"""
NEVER_CLOSED = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
trials = [make_vec_env("Pendulum-v1", monitor_dir=f"trial_{n}") for n in range(64)]
"""
LOAD = 'VecNormalize.load("stats.pkl", bare())'
GYM_ERA = ROOT / "src/helpers/teaching/samples/sb3_1_1_vec_normalize.pkl"
ANY_ERROR = r"^[\w.]*(Error|NotFound)\b.*"
ANY_WARNING = r"UserWarning: .*"

# The entry that answers, the mistake, and a pattern for the line to keep, if not the last error.
FAILURES = [
    ("stats-lost", 'VecNormalize.load("vecnormalize.pkl", bare())'),
    ("stats-foreign", 'VecNormalize.load("stats.pkl", make_vec_env("CartPole-v1"))'),
    ("set-venv", LOAD + ".set_venv(bare())"),
    ("not-vec-env", 'VecNormalize.load("stats.pkl", gym.make("Pendulum-v1"))'),
    ("not-box", 'VecNormalize(make_vec_env("FrozenLake-v1"))'),
    ("wrong-file", 'VecNormalize.load("model.zip", bare())', r"^_pickle.*\n.*"),
    ("wrong-file", 'PPO.load("stats.pkl")'),
    ("wrong-file", 'Path("stats.pkl").write_text("version https://git-lfs");' + LOAD),
    ("empty-file", 'Path("stats.pkl").write_bytes(b"");' + LOAD),
    ("empty-file", 'Path("stats.pkl").write_bytes(pickle.dumps(venv)[:900]);' + LOAD),
    ("old-file", f"VecNormalize.load({str(GYM_ERA)!r}, bare())"),
    (
        "old-file",
        'Path("mean.pkl").write_bytes(pickle.dumps(venv.obs_rms.mean))\n'
        "load = \"import pickle; pickle.load(open('mean.pkl', 'rb'))\"\n"
        'subprocess.run([sys.executable, "-c", load], env={"PYTHONPATH": OLD_NUMPY})',
    ),
    (
        "old-schedule",
        "PPO.load(OLD_ZIP, custom_objects=dict("
        "observation_space=venv.observation_space, action_space=venv.action_space))",
        ANY_WARNING,
    ),
    ("sbx-zip", 'import sbx; sbx.PPO("MlpPolicy", bare()).save("sbx"); PPO.load("sbx")'),
    ("bare-pickle", "pickle.loads(pickle.dumps(venv)).mean"),
    ("spaces-differ", 'PPO.load("model", changed(observation_space=gym.spaces.Box(-9, 9, (3,))))'),
    ("spaces-differ", 'PPO.load("model", changed(action_space=gym.spaces.Box(-1, 1, (1,))))'),
    ("stack-missing", 'PPO("MlpPolicy", VecFrameStack(bare(), 4)).predict(bare().reset()[0])'),
    ("buffer-missing", OTHER_BUFFER),
    ("eval-stack", "evaluate_on(bare(), venv)"),
    ("eval-class", "evaluate_on(venv, bare())", ANY_WARNING),
    (
        "monitor-missing",
        'evaluate_policy(model, DummyVecEnv([lambda: gym.make("Pendulum-v1")]), 1)',
        ANY_WARNING,
    ),
    ("replay-shape", 'SAC("MlpPolicy", VecFrameStack(venv, 4), buffer_size=8).learn(4)'),
    ("image-normalized", 'PPO("CnnPolicy", VecNormalize(DummyVecEnv([FakeImageEnv])))'),
    ("vector-env", 'PPO("MlpPolicy", gym.make_vec("Pendulum-v1", 2))'),
    ("worker-dead", ONE_WORKER + 'workers.get_attr("speed")'),
    (
        "worker-dead",
        ONE_WORKER + "workers.processes[0].kill(); workers.processes[0].join(); workers.reset()",
    ),
    ("worker-dead", UNREGISTERED),
    ("not-registered", UNREGISTERED, r"^gymnasium\.error.*"),
    (
        "main-guard",
        'SubprocVecEnv([lambda: gym.make("Pendulum-v1")])',
        r"An attempt has been made.*\n.*",
    ),
    ("reset-unpacked", "obs, info = bare(4).reset()"),
    ("reset-unpacked", "venv.reset(); obs, reward, ended, cut, info = venv.step([[0.0]])"),
    ("reset-unpacked", "venv.reset(seed=0)"),
    ("reset-unpacked", 'model.predict(gym.make("Pendulum-v1").reset())'),
    ("stats-not-finite", "venv.obs_rms.update(np.full((1, 3), np.nan)); model.learn(1)"),
    ("onnx-export-error", WHOLE_POLICY),
    ("stats-missing", 'PPO.load("model").statistics'),
    ("save-failed", 'import threading; model.lock = threading.Lock(); model.save("model")'),
    ("wrong-file", 'model.policy.save("policy.zip"); PPO.load("policy.zip")'),
    ("module-missing", NO_MODULE),
    ("her-env", HER),
    ("too-many-files", NEVER_CLOSED),
]


def main(old_numpy, old_zip):
    paths = f"OLD_NUMPY, OLD_ZIP = {str(old_numpy)!r}, {str(old_zip)!r}\n"
    lines, printed = [], {}
    for entry, code, *pattern in FAILURES:
        if code not in printed:
            with tempfile.TemporaryDirectory() as folder:
                printed[code] = attempt(paths + START + code, folder).err
        found = list(re.finditer(pattern[0] if pattern else ANY_ERROR, printed[code], re.M))
        if not found:
            sys.exit(f"This did not fail as expected:\n{code}\n{printed[code]}")
        text = " ".join(re.sub(r"\x1b\[\d+m", "", found[-1][0]).split())
        lines.append({"text": text, "entry": entry})
        print(f"{entry}: {text}", flush=True)
    Path(__file__).with_suffix(".json").write_text(json.dumps(lines, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))
