"""Saves the forces on a box of charged dimers, and their places after a few steps, from OpenMM's OpenCL platform."""

import itertools
import sys

import numpy as np
import openmm

system = openmm.System()
system.setDefaultPeriodicBoxVectors(*(3.2 * np.eye(3)))
pairs, bonds = openmm.NonbondedForce(), openmm.HarmonicBondForce()
pairs.setNonbondedMethod(pairs.PME)
places = []
for cell in itertools.product(range(8), repeat=3):
    for offset, charge in ((0, 0.4), (0.1, -0.4)):
        last = system.addParticle(16)
        pairs.addParticle(charge, 0.25, 0.5)
        places.append(0.4 * np.array(cell) + [offset, 0, 0])
    bonds.addBond(last - 1, last, 0.1, 1e5)
    pairs.addException(last - 1, last, 0, 1, 0)
system.addForce(pairs)
system.addForce(bonds)
integrator = openmm.VerletIntegrator(0.001)
context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"))
context.setPositions(np.array(places) + np.random.default_rng(1).normal(0, 0.005, (len(places), 3)))
forces = context.getState(getForces=True).getForces(asNumpy=True)
integrator.step(10)
np.savez(sys.argv[1], forces=forces, places=context.getState(getPositions=True).getPositions(asNumpy=True))
