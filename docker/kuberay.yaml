# A study as a job of KubeRay 1.6 or later. It needs the image of docker/Dockerfile where the cluster can pull it,
# and a ReadWriteMany claim named scenesweep that holds the corpus in data/.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: scenesweep
spec:
  entrypoint: scenesweep run table1 --data /workspace/data --out /workspace/runs --address auto
  # A new attempt runs only what the workspace lacks.
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    # KubeRay makes a token and gives it to every pod.
    authOptions: {mode: token}
    # Workers start when the study asks for them, and end a minute after it has let them go.
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          volumes: &volumes
            - name: workspace
              persistentVolumeClaim: {claimName: scenesweep}
          containers:
            - name: head
              image: &image scenesweep:0.1.0
              env: [{name: RAY_JOB_STOP_WAIT_TIME_S, value: "90"}]
              volumeMounts: &mounts
                - {name: workspace, mountPath: /workspace}
              resources:
                limits: {cpu: "4", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            volumes: *volumes
            containers:
              - name: worker
                image: *image
                volumeMounts: *mounts
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
