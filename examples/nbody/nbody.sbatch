#!/bin/sh
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --output=nbody.out
srun --mpi=pmix --cpu-bind=none clsel exec --split --rule gain --summary summary.json -- ./nbody "$@"
