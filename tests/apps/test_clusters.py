import numpy as np
import pytest
from scipy.spatial.distance import pdist

from lsa_pipeline.apps import pictures
from lsa_pipeline.apps.clusters import cluster, cluster_tree, object_map, object_tree, project_to_plane
from lsa_pipeline.errors import InputError, NotFoundError
from lsa_pipeline.reporting import plots
from tests.support.topic_corpus import TOPICS, run_cli, run_cli_json


def test_clusters_recover_the_topics_and_their_words(topic_space):
    clustering = cluster(topic_space, "note", 3)
    assert clustering.unplaced == ["blank"]
    for group in clustering.clusters:
        (topic,) = {id.split()[0] for id in group.ids}
        assert len(group.ids) == 20
        assert {*group.words} <= {*TOPICS[topic], "doctor", "physician"}
        assert group.scores == sorted(group.scores, reverse=True)
    assert len(cluster_tree(topic_space, clustering).axes[0].get_yticklabels()) == 3
    points = [group.get_offsets() for group in object_map(topic_space, clustering).axes[0].collections]
    centroids = np.array([group.mean(axis=0) for group in points])
    assert max(group.std(axis=0).max() for group in points) < pdist(centroids).min() / 2


def test_clusters_initialized_on_a_sample_assign_every_object(topic_space):
    expected = sorted(sorted(group.ids) for group in cluster(topic_space, "note", 3).clusters)
    assert (
        sorted(sorted(group.ids) for group in cluster(topic_space, "note", 3, sample_size=20).clusters)
        == expected
    )


def test_dendrogram_keeps_topics_adjacent(topic_space):
    leaves = [
        label.get_text()
        for label in object_tree(topic_space, "note", label="topic").axes[0].get_yticklabels()
    ]
    assert leaves == sorted(leaves, key=leaves.index)
    assert len(leaves) == 60
    with pytest.raises(InputError, match="'blank' has no known word"):
        object_tree(topic_space, "note", ["cars 1", "blank"])
    with pytest.raises(NotFoundError, match="Did you mean 'topic'"):
        object_tree(topic_space, "note", label="topics")


def test_projection_of_few_points_preserves_distances():
    vectors = np.eye(5)[:3]
    assert pdist(project_to_plane(vectors)) == pytest.approx(pdist(vectors))
    assert project_to_plane(np.ones((60, 1))).tolist() == [[0, 0]] * 60


def test_cluster_commands_write_output_and_reject_invalid_options(topic_store, tmp_path):
    assert len(run_cli_json("clusters", "list", topic_store, "subject", "--count", 3)["clusters"]) == 3
    assert len(run_cli("clusters", "list", topic_store, "note", "--csv").stdout.splitlines()) == 61
    for command in "tree", "map":
        run_cli_json("clusters", command, topic_store, "subject", tmp_path / f"{command}.png")
        assert (tmp_path / f"{command}.png").read_bytes().startswith(b"\x89PNG")
    assert "Cannot make 61" in run_cli("clusters", "list", topic_store, "note", "--count", 61).stderr
    assert "ends in .png" in run_cli("clusters", "map", topic_store, "note", tmp_path / "map.doc").stderr


def test_plot_labels_are_not_parsed_as_math(tmp_path):
    labels = [r"$\nosuch{$ and $5", "_hidden\0\n$x^$"]
    figures = [
        plots.plot_heat_map(np.eye(2), labels, labels, labels[0], labels[1]),
        plots.plot_dendrogram(plots.compute_linkage(np.eye(2)), labels, labels[0]),
        plots.plot_scatter(np.eye(2), labels, labels, labels[0]),
        plots.plot_lines([1, 2], {labels[0]: [1, 2]}, {labels[1]: 1}, x_label=labels[0], y_label=labels[1]),
    ]
    for figure in figures:
        pictures.save(figure, tmp_path / "picture.svg")
        assert "nosuch{" in (tmp_path / "picture.svg").read_text()
