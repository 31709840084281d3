format: jb-book
root: book/start
parts:
  - caption: The two-hour path
    chapters:
      - file: notebooks/00_tour
      - file: notebooks/03_dummy_vs_subproc
      - file: notebooks/05_how_vecnormalize_works
      - file: notebooks/06_save_and_load
      - file: notebooks/07_evaluation_stats
      - file: notebooks/09_inference_by_hand
  - caption: Look it up
    chapters:
      - file: book/questions
        sections:
          - file: book/threads
      - file: book/troubleshooting
      - file: book/check
      - file: book/cheat_sheet
  - caption: More
    chapters:
      - file: book/recipes
        sections:
          - file: book/recipes/train
          - file: book/recipes/evaluate
          - file: book/recipes/keep_best
          - file: book/recipes/resume
          - file: book/recipes/train_faster
          - file: book/recipes/many_seeds
          - file: book/recipes/compare
          - file: book/recipes/fine_tune
          - file: book/recipes/no_vecenv
          - file: book/recipes/export_onnx
          - file: book/recipes/hub
          - file: book/recipes/pixels
          - file: book/recipes/masks
      - file: book/lessons
        sections:
          - file: notebooks/01_vec_env_basics
          - file: notebooks/02_why_many_envs
          - file: notebooks/04_find_the_bottleneck
          - file: book/quiz_vectorize
          - file: notebooks/08_many_environments
          - file: book/quiz_normalize
          - file: notebooks/10_export
          - file: notebooks/11_share_on_the_hub
          - file: notebooks/12_debugging_clinic
          - file: book/quiz_deploy
          - file: notebooks/13_stacks_images_masks
          - file: notebooks/14_lost_statistics
          - file: notebooks/15_many_processes
          - file: notebooks/16_other_vector_envs
      - file: book/setup
        title: Run and teach
        sections:
          - file: book/workshop
          - file: book/publishing
          - file: book/contributing
      - file: book/api
        title: Reference
        sections:
          - file: book/grouped_vec_env
          - file: book/command
          - file: book/formats
          - file: book/benchmarks
          - file: book/glossary
