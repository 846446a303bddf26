"""The one reader of traces, and the rule by which labelled arrays are paired."""

import tracemalloc

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import zoo
from zoo.storage.axes import Axis, axes_of, positions, unlabelled
from zoo.storage.traces import load_tree, read_trace

W = np.random.default_rng(0).normal(size=(2, 20, 3))


def test_every_form_of_a_trace_reads_alike(tmp_path):
    group = xr.Dataset({"w": (("chain", "draw", "g"), W), "w_log__": (("chain", "draw", "g"), W)}, {"g": list("abc")})
    tree = xr.DataTree.from_dict({"posterior": group.transpose("g", "draw", "chain")})
    tree.to_netcdf(tmp_path / "trace.nc")
    for source in tree, tmp_path / "trace.nc", group, xr.DataTree(group), {"w": group.w}:
        trace = read_trace(source)
        assert trace.labels == {"w": ("g", ["a", "b", "c"])}
        np.testing.assert_array_equal(trace.sample.draws["w"], W)
    assert load_tree(tmp_path / "trace.nc").identical(tree)


def test_a_samplers_statistics_are_paired_with_draws_by_label():
    coords, dims = {"chain": [0, 1], "draw": np.arange(20)}, ("chain", "draw")
    posterior, stats = xr.Dataset({"x": (dims, W[..., 0])}, coords), xr.Dataset({"lp": (dims, W[..., 1])}, coords)
    tree = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats.sel(chain=[1, 0])})
    np.testing.assert_array_equal(read_trace(tree).sample.stats["lp"], W[..., 1])
    tree["sample_stats"] = stats.assign_coords(chain=[2, 3])
    assert not read_trace(tree).sample.stats


@pytest.mark.parametrize("where", ["root", "posterior", "coordinate", "unlimited"])
def test_a_small_file_that_declares_gigabytes_is_refused_before_they_are_allocated(tmp_path, where):
    path, length = tmp_path / "hollow.nc", 7 * 2**30 // 8
    with h5netcdf.File(path, "w") as root:
        group = root if where == "root" else root.create_group("posterior")
        group.dimensions = {"draw": None if where == "unlimited" else length}
        group.create_variable("draw" if where == "coordinate" else "w", ("draw",), float, chunks=(1000,))
        if where == "unlimited":
            group.resize_dimension("draw", length)
    tracemalloc.start()
    try:
        for use in (
            load_tree,
            lambda path: zoo.check(path, {"w": W}),
            lambda path: zoo.report(path, tmp_path / "p.html"),
        ):
            tracemalloc.reset_peak()
            with pytest.raises(ValueError, match=r"declares \d+\.\d GiB of arrays in a file of \d+ kB"):
                use(path)
            assert tracemalloc.get_traced_memory()[1] < 2**29
    finally:
        tracemalloc.stop()


def axis(labels, name="g"):
    return (Axis(name, pd.Index(labels)),)


@pytest.mark.parametrize(
    ("given", "wanted", "places"),
    [
        (axis(list("cab")), axis(list("abc")), [1, 2, 0]),
        (axis([2, 0, 1]), axis([0, 1, 2]), [1, 2, 0]),
        (axis([("b", 1), ("a", 2)]), axis([("a", 2), ("b", 1)]), [1, 0]),
        (axis(pd.to_datetime(["2021", "2020"]).as_unit("s")), axis(pd.to_datetime(["2020", "2021"])), [1, 0]),
        (axis(list("aab")), axis(list("aab")), [0, 1, 2]),
        (unlabelled([3]), axis([2, 0, 1]), [0, 1, 2]),
        (axis([0, 1, 2]), axis(list("cba")), [0, 1, 2]),
        (axis([0, 1, 2], "w_dim_0"), axis([1, 2, 3]), [0, 1, 2]),
    ],
)
def test_elements_are_paired_by_label_and_by_position_only_without_labels(given, wanted, places):
    assert positions(given, wanted, "w").tolist() == places


@pytest.mark.parametrize(("given", "wanted"), [("abd", "abc"), ("xyz", "abc"), ("aab", "aba"), ([0, 1, 2], [1, 2, 3])])
def test_labels_that_cannot_be_paired_are_refused(given, wanted):
    with pytest.raises(ValueError, match="w cannot be matched by label along g"):
        positions(axis(list(given)), axis(list(wanted)), "w")


def test_axes_are_paired_by_name():
    x = xr.DataArray(W[0, :3], {"row": list("abc"), "column": list("xyz")})
    other = x.T.sel(row=list("bca"))
    np.testing.assert_array_equal(other.values.ravel()[positions(axes_of(other), axes_of(x), "x")], x)
