"""A real Slurm on the test hosts: its controller on `head`, and two nodes."""

import re
import subprocess

from support.processes import program, wait_for

NODES = ("worker1", "worker2")
CONFIGURATION = """
ClusterName=test
SlurmctldHost=head(10.77.0.2)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
GresTypes=gpu
NodeName=worker[1-2] NodeAddr=10.77.0.[3-4] CPUs=8 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, hosts):
        self.hosts, folder = hosts, hosts.folder / "slurm"
        folder.mkdir()
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
        # Slurm insists on a plug-in for cgroups. This one touches nothing unless jobs are to be confined.
        (folder / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={folder}\n")
        hosts.environment["SLURM_CONF"] = str(folder / "slurm.conf")
        hosts.start("head", [program("slurmctld"), "-D"])
        for node in NODES:
            (folder / node).mkdir()
            hosts.start(node, [program("slurmd"), "-D"])
        wait_for(lambda: self.call("sinfo", "--noheader", "--format=%D %T") == "2 idle", 60, pause=0.5)

    def call(self, *arguments):
        """Runs one of Slurm's commands, as a user on the controller's host would."""
        command = [*self.hosts.prefix_for("head"), *map(str, arguments)]
        options = {"env": self.hosts.environment, "cwd": self.hosts.folder, "text": True}
        return subprocess.check_output(command, **options).strip()

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.call("scontrol", "show", "job", number)))

    def await_state(self, number, *states):
        return wait_for(lambda: (job := self.job(number))["JobState"] in states and job, 240, pause=0.5)
