"""The Jacobians of the projections on the dual cones.

A point is z − s, where z is its projection and s is orthogonal to z and lies in the cone itself.
"""

import numpy as np
from scipy import sparse

from lapmcm._linalg import Solve, ratio
from lapmcm._utils import Floats, Sparse
from lapmcm.problems import Cones, unfolding
from lapmcm.solvers.interior.cones import Exponential, Power

#: The least coordinate of a unit ray at which a cone's boundary is evaluated.
MIN_COORDINATE = 1e-60


def build_mixing_pattern(cones: Cones) -> Sparse:
    """Return the pattern of the matrix that :func:`differentiate_projection` returns."""
    size = cones.rows.stop - cones.start
    if cones.kind == "semidefinite":
        return sparse.csr_array((0, size))
    row_starts = np.r_[cones.heads, size + cones.heads, 2 * size]
    return sparse.csr_array((np.ones(2 * size), np.tile(np.arange(size), 2), row_starts))


def differentiate_projection(
    cones: Cones, z: Floats, s: Floats, min_lengths: Floats
) -> tuple[Floats, Sparse, Floats]:
    """Return d, M and w, where the Jacobian is diag(d) + Mᵀ diag(w) M. No cone is semidefinite.

    Its eigenvalue is 1 along z and 0 along s. In all other directions it is κ / (1 + κ), where κ is
    ‖z‖ times the curvature of the cone's boundary at s. An s below ``min_lengths`` counts as 0.
    """
    z_lengths = np.sqrt(np.add.reduceat(z**2, cones.heads))
    s_lengths = np.sqrt(np.add.reduceat(s**2, cones.heads))
    s_lengths[s_lengths <= min_lengths[cones.heads]] = 0.0
    normals = ratio(z, z_lengths.repeat(cones.sizes))
    rays = ratio(s, s_lengths.repeat(cones.sizes))
    curvatures = z_lengths
    if cones.kind != "second-order":
        curvatures = z_lengths * _compute_boundary_curvatures(cones, rays)
    eigenvalues = np.where(s_lengths > 0, ratio(curvatures, curvatures + s_lengths), 1.0)
    mixing = build_mixing_pattern(cones)
    mixing.data = np.r_[normals, rays]
    return eigenvalues.repeat(cones.sizes), mixing, np.r_[1 - eigenvalues, -eigenvalues]


def differentiate_semidefinite_projection(cones: Cones, point: Floats) -> Solve:
    """Return the product with the Jacobian, which is diagonal in the basis of the eigenvectors."""
    blocks = []
    for entries in np.split(point, cones.heads[1:]):
        unfold = unfolding(len(entries))
        order = round(unfold.shape[0] ** 0.5)
        spectrum, vectors = np.linalg.eigh((unfold @ entries).reshape(order, order))
        positive = spectrum.clip(min=0)
        factors = ratio(positive + positive[:, None], abs(spectrum) + abs(spectrum[:, None]))
        blocks.append((unfold, vectors, factors))

    def multiply(direction: Floats) -> Floats:
        products = []
        for (unfold, vectors, factors), entries in zip(
            blocks, np.split(direction, cones.heads[1:]), strict=True
        ):
            rotated = vectors.T @ (unfold @ entries).reshape(factors.shape) @ vectors
            products.append(unfold.T @ (vectors @ (factors * rotated) @ vectors.T).ravel())
        return np.concatenate(products)

    return multiply


def _compute_boundary_curvatures(cones: Cones, rays: Floats) -> Floats:
    """Return the normal curvature of the surface |r| = φ(p, q) at unit rays, across the ray."""
    cone = Exponential(cones) if cones.kind == "exponential" else Power(cones)
    p, q, _ = cone.points(rays)
    # The exponential cone has a flat face at p = 0.
    is_flat = (cones.kind == "exponential") & (p < np.finfo(float).eps * q)
    p = p.clip(min=MIN_COORDINATE)
    q = q.clip(min=MIN_COORDINATE)
    r, gradient, curvature, _ = cone.derivatives(p, q)
    squared_normal = 1 + (gradient**2).sum(axis=0)
    # The Hessian is −curvature · ddᵀ. This is dᵀw for the unit tangent w across the ray.
    slope = np.sqrt((p**2 + q**2 + r**2) / squared_normal) / (p * q)
    return np.where(is_flat, 0.0, curvature * slope * (slope / np.sqrt(squared_normal)))
