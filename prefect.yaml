# The nightly build for a Prefect work pool whose workers have lsa-pipeline installed. See docs/deployment.md.
#   LSA_CONFIG=/path/on/the/worker/space.yaml prefect deploy --all
name: lsa-pipeline

# The flow comes from the installed package, so there is no code to fetch.
# Python imports from the working directory, so it must not be one that every user can write to.
pull:
  - prefect.deployments.steps.set_working_directory: {directory: /}

deployments:
  - name: nightly
    entrypoint: lsa_pipeline.flows.nightly.nightly
    parameters:
      config: "{{ $LSA_CONFIG }}"
      gc: false
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
    concurrency_limit: {limit: 1, collision_strategy: CANCEL_NEW}
    work_pool:
      name: lsa
