// Where a pipeline's jobs and dependencies are drawn, from left to right. dagre makes the layers and orders them.
import { Graph, layout } from '@dagrejs/dagre';
import { edgesOf, type Condition, type GraphJob } from '#contracts';

export const BOX = { width: 176, height: 48 };
/**
 * dagre routes an edge by a stand-in on every layer that it crosses, and takes seconds over thousands of them. The
 * shortest edges are routed until they have crossed so many layers, and the others are drawn straight.
 */
const ROUTED_CROSSINGS = 300;

export interface Point {
  x: number;
  y: number;
}

export interface Edge {
  parent: string;
  dependent: string;
  condition: Condition;
  /** From the parent's right side to the dependent's left. */
  points: Point[];
}

export interface Layout {
  width: number;
  height: number;
  /** The centre of each job's box. */
  centres: Map<string, Point>;
  edges: Edge[];
}

type Link = Omit<Edge, 'points'> & { crossings: number };

/** Shortest first. Every job that has a parent has an edge that crosses nothing, so the layers hold without the rest. */
function linksOf(jobs: GraphJob[]): Link[] {
  const depths = new Map<string, number>();
  const links = jobs.flatMap(({ id, dependencies }) => {
    const edges = [...edgesOf(dependencies)].map(([condition, parent]) => ({
      condition,
      parent,
      below: depths.get(parent) ?? 0,
    }));
    const depth = Math.max(-1, ...edges.map(({ below }) => below)) + 1;
    depths.set(id, depth);
    return edges.map(({ below, ...edge }) => ({ ...edge, dependent: id, crossings: depth - below - 1 }));
  });
  return links.sort((a, b) => a.crossings - b.crossings);
}

/** `jobs` has parents first. */
export function layOut(jobs: GraphJob[]): Layout {
  const graph = new Graph();
  graph.setGraph({ rankdir: 'LR', nodesep: 12, edgesep: 8, ranksep: 64, marginx: 28, marginy: 14 });
  for (const { id } of jobs) graph.setNode(id, { ...BOX });
  const links = linksOf(jobs);
  let crossings = 0;
  for (const link of links)
    if ((crossings += link.crossings) <= ROUTED_CROSSINGS) graph.setEdge(link.parent, link.dependent, {});
  layout(graph);

  const centreOf = (id: string): Point => graph.node(id) as Point;
  const sideOf = (id: string, sign: number): Point => ({
    x: centreOf(id).x + (sign * BOX.width) / 2,
    y: centreOf(id).y,
  });
  const edges = links.map(({ parent, dependent, condition }) => {
    const { points = [] } = (graph.edge(parent, dependent) ?? {}) as { points?: Point[] };
    // Its points are on the boxes, between the layers and on them. The last are where it passes other boxes.
    const passes = points
      .slice(1, -1)
      .filter((_, at) => at % 2 === 1)
      .flatMap(({ x, y }) => [-1, 1].map((sign) => ({ x: x + (sign * BOX.width) / 2, y })));
    return { parent, dependent, condition, points: [sideOf(parent, 1), ...passes, sideOf(dependent, -1)] };
  });
  const { width = 0, height = 0 } = graph.graph() as { width?: number; height?: number };
  return { width, height, centres: new Map(jobs.map(({ id }) => [id, centreOf(id)])), edges };
}
