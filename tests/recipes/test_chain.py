"""The recipes that train, evaluate, fine-tune and compare, as a chain on a reader's own env."""

import pickle
import re

import numpy as np
import pytest
import stable_baselines3 as sb3

from tests.recipes.own_env import PROJECTS, env_of, own
from tests.scripts import RECIPES, attempt, contents, recipe, run

pytestmark = pytest.mark.slow
each_project = pytest.mark.parametrize("project", PROJECTS)
LOADERS = ["evaluate", "fine_tune", "compare", "no_vecenv", "export_onnx", "hub_upload"]
NEEDS = dict(export_onnx="onnxscript", hub_upload="huggingface_hub", pixels="ale_py")


def load(path, project="PPO"):
    return getattr(sb3, project[:3]).load(path, env_of(project), device="cpu")


def text_of(name, project="PPO", **settings):
    pytest.importorskip(NEEDS.get(name, "numpy"))
    if name == "compare":
        idle = "1" if project in ("PPO", "DQN") else "[0.0]"
        settings = dict(baseline=f"lambda obs: {idle}") | settings
    text = own(name, project, **settings)
    return text.replace("HfApi()", "None")  # no test may reach the Hub


def plain_returns(model, env, seeds):
    """The returns of a loop that shares no code with the recipes."""
    stats, returns = model.statistics, []

    def scale(value, rms):
        return np.clip((value - rms.mean) / np.sqrt(rms.var + 1e-8), -10, 10)

    for seed in seeds:
        obs, total, done = env.reset(seed=seed)[0], 0, False
        while not done:
            if isinstance(obs, dict):
                obs = {key: scale(obs[key], stats["obs_rms"][key]) for key in obs}
            else:
                obs = scale(obs, stats["obs_rms"])
            action = model.predict(obs, deterministic=True)[0]
            obs, reward, _, done, _ = env.step(action if action.ndim else int(action))
            total += reward
        returns.append(total)
    return np.array(returns)


def test_a_script_cannot_import_the_package(tmp_path):
    assert "ModuleNotFoundError" in attempt("from helpers import diagnose", tmp_path).err


@each_project
def test_training_saves_current_statistics_and_scales_rewards_only_on_policy(project, folder):
    model = load(folder / "agent/model.zip", project)
    beside = pickle.loads((folder / "agent/vecnormalize.pkl").read_bytes())
    assert model.statistics["ret_rms"].count == beside.ret_rms.count == pytest.approx(128, abs=0.1)
    assert model.statistics["norm_reward"] == beside.norm_reward == project.startswith("PPO")
    assert model.statistics["gamma"] == beside.gamma == model.gamma


def test_changing_only_the_algorithm_leaves_none_of_ppos_settings(tmp_path):
    text = recipe("train", ALGO="sb3.SAC", STEPS=4) + "print(venv.norm_reward, model.n_steps)"
    assert run(text, tmp_path).endswith("False 1\n")


@each_project
def test_evaluation_scores_the_seeded_episodes_from_the_zip_alone(project, folder):
    (folder / "agent/vecnormalize.pkl").unlink()
    before = contents(folder)
    expected = plain_returns(load(folder / "agent/model.zip", project), env_of(project), range(3))
    printed = run(own("evaluate", project) + "print(*returns)", folder)
    assert np.float64(printed.splitlines()[1].split()) == pytest.approx(expected, abs=1e-3)
    assert contents(folder) == before


@each_project
def test_fine_tuning_then_comparing(project, folder):
    before = contents(folder)
    changed = PROJECTS[project]["make_env"].replace("(50", "(80")
    run(own("fine_tune", project, make_env=changed), folder)
    assert before.items() <= contents(folder).items()
    paths = "agent/model.zip", "fine_tuned/model.zip"
    old, new = (load(folder / path, project) for path in paths)
    steps = 256 if project.startswith("PPO") else 256 + 32
    assert new.num_timesteps == round(new.statistics["ret_rms"].count) == steps
    assert new.statistics["norm_reward"] == old.statistics["norm_reward"]
    assert new._n_updates > old._n_updates
    assert getattr(new, "exploration_rate", 0.05) == 0.05

    agents = f"dict.fromkeys({paths}, {PROJECTS[project]['ALGO']})"
    printed = run(text_of("compare", project, AGENTS=agents, SEEDS="range(40)"), folder)
    found = re.findall(r"(\S+) minus (\S+): (\S+) \(95% interval (\S+) to (\S+)\)", printed)
    returns = {"baseline": 0} | {
        path: plain_returns(model, env_of(project), range(40))
        for path, model in zip(paths, (old, new), strict=True)
    }
    assert len(found) == 3
    for second, first, *numbers in found:
        differences = returns[second] - returns[first]
        mean, half = differences.mean(), 1.96 * differences.std() / np.sqrt(40)
        expected = pytest.approx([mean, mean - half, mean + half], abs=0.011 + 0.2 * half)
        assert np.float64(numbers) == expected


def test_statistics_can_be_frozen_thawed_and_replaced(folder):
    def tune(source, choice):
        model, target = repr(f"{source}/model.zip"), f"Path({choice!r})"
        run(own("fine_tune", MODEL=model, STATISTICS=repr(choice), FOLDER=target), folder)
        run(own("evaluate", MODEL=repr(f"{choice}/model.zip")), folder)
        return round(load(folder / choice / "model.zip").statistics["ret_rms"].count)

    assert tune("agent", "freeze") == 128
    assert tune("freeze", "move") == 256
    assert tune("move", "new") == 128


def test_the_last_resort_needs_no_statistics(folder):
    load(folder / "agent/model.zip").save(folder / "agent/model.zip", exclude=["statistics"])
    (folder / "agent/vecnormalize.pkl").unlink()
    assert "no attribute 'statistics'" in attempt(own("fine_tune"), folder).err
    run(own("fine_tune", STATISTICS="'new'"), folder)
    assert run(own("evaluate", MODEL="'fine_tuned/model.zip'"), folder).startswith("Return")


def test_a_cloned_policy_keeps_the_scale_of_its_demonstrations(tmp_path):
    cloning = "venv.obs_rms.update(np.array([[40.0, 0], [60, 1]]))"
    run("import numpy as np\n" + own("train").replace("model.learn(STEPS)", cloning), tmp_path)
    run(own("fine_tune", STATISTICS="'freeze'"), tmp_path)
    mean = load(tmp_path / "fine_tuned/model.zip").statistics["obs_rms"].mean
    assert mean == pytest.approx([50, 0.5], rel=1e-3)


@pytest.mark.parametrize(
    "reset, message", [("seed=None", "One seed gave two"), ("seed=7", "changes nothing")]
)
def test_an_env_that_ignores_its_seed_gets_no_interval(reset, message, folder):
    deaf = f"""
class Deaf(Battery):
    def reset(self, **_):
        return super().reset({reset})
"""
    text = text_of("compare", make_env="lambda: Deaf(50, 0.1)", baseline="lambda obs: 2")
    outcome = attempt(text.replace("\n", "\n" + deaf, 1), folder)
    assert message in outcome.err and "interval" not in outcome.out


@pytest.mark.parametrize("name", LOADERS)
def test_stale_statistics_stop_each_recipe_that_loads(name, folder):
    model = load(folder / "agent/model.zip")
    model.learn(128).save(folder / "agent/model.zip")  # the counts even match
    before = contents(folder)
    assert "stale" in attempt(text_of(name), folder).err
    assert contents(folder) == before


def test_those_recipes_share_one_check():
    texts = (recipe(name) for name in LOADERS)
    assert len({re.search(r"def check_statistics.*?\n\n\n", t, re.S)[0] for t in texts}) == 1


@pytest.mark.parametrize("project", ["PPO, Dict"])
@pytest.mark.parametrize("name", LOADERS)
def test_changed_bounds_stop_each_recipe_that_loads(name, project, folder):
    text = text_of(name, project, make_env="lambda: GoalBattery(50, 0.1, power=5.0)")
    assert "Action spaces do not match" in attempt(text, folder).err


@pytest.mark.parametrize(
    "name, taken",
    [("train", "agent"), ("fine_tune", "fine_tuned"), ("many_seeds", "many_seeds")]
    + [("pixels", "pixels"), ("masks", "masks")],
)
def test_a_folder_that_another_run_has_claimed_stops_a_recipe_before_it_trains(name, taken, folder):
    (folder / taken).mkdir(exist_ok=True)
    before = contents(folder)
    pytest.importorskip(NEEDS.get(name, "numpy"))
    text = own(name) if name == "fine_tune" else recipe(name, N_ENVS=1)
    outcome = attempt(text.replace(".learn(", ".must_not_learn("), folder)
    assert "FileExistsError" in outcome.err and contents(folder) == before


def test_a_dict_with_a_discrete_key_goes_through_the_chain(tmp_path):
    make_env = """lambda: gym.wrappers.TransformObservation(
        Battery(50, 0.1),
        lambda obs: dict(meter=obs, day=3),
        gym.spaces.Dict(meter=Battery(50, 0.1).observation_space, day=gym.spaces.Discrete(7)),
    )"""
    assert "norm_obs_keys" in attempt(own("train", make_env=make_env), tmp_path).err
    run(own("train", make_env=make_env, SETTINGS="dict(norm_obs_keys=['meter'])"), tmp_path)
    for name in ("evaluate", "fine_tune", "compare"):
        run(text_of(name, make_env=make_env), tmp_path)
    run(own("no_vecenv", make_env=make_env, SAFE_ACTION=1), tmp_path)
    assert "not Discrete(7)" in attempt(text_of("export_onnx", make_env=make_env), tmp_path).err


def test_each_script_can_be_downloaded_and_copied():
    pages = "".join(page.read_text("utf-8") for page in RECIPES.glob("*.md"))
    for script in (*RECIPES.glob("*.py"), *RECIPES.glob("*.cpp")):
        assert f"{{download}}`{script.name}`" in pages
        assert f"{{literalinclude}} {script.name}" in pages
