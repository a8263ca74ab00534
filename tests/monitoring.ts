// Reads deploy/monitoring as Prometheus and Grafana would, to tell whether what it names is really exported.
import { readFileSync } from 'node:fs';
import { parser } from '@prometheus-io/lezer-promql';
import { parse } from 'yaml';
import { REPOSITORY } from '#testing';

type Series = Record<string, string>;
type SyntaxNode = ReturnType<typeof parser.parse>['topNode'];

interface Query {
  title: string;
  expr: string;
  /** Labels that its legend or annotations show. */
  shown: string[];
}

interface ScrapeJob {
  job_name: string;
  metrics_path?: string;
  authorization?: object;
  static_configs: [{ labels: Series }];
}

interface Rules {
  groups: { rules: { alert: string; expr: string; annotations: Series }[] }[];
}

interface Dashboard {
  templating: { list: { name: string; query: string }[] };
  panels: { title: string; targets?: { expr: string; legendFormat?: string }[] }[];
}

const read = <T>(name: string): T =>
  parse(readFileSync(`${REPOSITORY}deploy/monitoring/${name}`, 'utf8')) as T;
const captures = (text: string, pattern: RegExp): string[] =>
  [...text.matchAll(pattern)].map(([, first = '']) => first);
const scrapeJobs = (): ScrapeJob[] => read<{ scrape_configs: ScrapeJob[] }>('prometheus.yml').scrape_configs;

/** Every series that prometheus.yml would store of a local cluster, with its name under `__name__`. */
export async function scrape(ports: Record<string, number>, token: string): Promise<Series[]> {
  const all: Series[] = [];
  for (const {
    job_name: job,
    metrics_path: path = '/metrics',
    authorization,
    static_configs,
  } of scrapeJobs()) {
    const instance = `127.0.0.1:${ports[job === 'berth-projects' ? 'gcs' : job.replace('berth-', '')]}`;
    const headers = authorization && { authorization: `Bearer ${token}` };
    const response = await fetch(`http://${instance}${path}`, { headers });
    if (!response.ok) throw new Error(`${job}: ${await response.text()}`);
    for (const [, name = '', labels = ''] of `up 1\n${await response.text()}`.matchAll(
      /^(\w+)(\{.*\})? /gm,
    )) {
      const own = [...labels.matchAll(/(\w+)="([^"]+)"/g)].map(
        ([, label = '', value = '']) => [label, value] as const,
      );
      all.push({ ...Object.fromEntries(own), ...static_configs[0].labels, job, instance, __name__: name });
    }
  }
  return all;
}

export function alertQueries(): Query[] {
  return read<Rules>('alerts.yml')
    .groups.flatMap(({ rules }) => rules)
    .map(({ alert, expr, annotations }) => ({
      title: alert,
      expr,
      shown: captures(Object.values(annotations).join(), /\$labels\.(\w+)/g),
    }));
}

/** Once for each resource that a viewer can choose. */
export function dashboardQueries(): Query[] {
  const { templating, panels } = read<Dashboard>('dashboard.json');
  const variable = (name: string): string => templating.list.find((it) => it.name === name)?.query ?? '';
  const [, selector = '', label = ''] = /^label_values\((.+), (\w+)\)$/.exec(variable('cluster')) ?? [];
  const queries = panels.flatMap(({ title, targets = [] }) =>
    targets.flatMap(({ expr, legendFormat = '' }) =>
      variable('resource')
        .split(',')
        // Neither team of the demo is guaranteed anything else.
        .filter((resource) => resource === 'gpu' || !expr.includes('berth_project_guarantee'))
        .map((resource) => ({
          title,
          expr: expr
            .replaceAll('$resource', resource)
            .replaceAll('$cluster', scrapeJobs()[0]?.static_configs[0].labels.cluster ?? '')
            .replaceAll('$__rate_interval', '1m'),
          shown: captures(legendFormat, /\{\{(\w+)\}\}/g),
        })),
    ),
  );
  return [{ title: 'Cluster', expr: selector, shown: [label] }, ...queries];
}

/** What the query names that is not there: a metric, a label, or a label's value. */
export function faultsOf({ expr, shown }: Omit<Query, 'title'>, exported: Series[]): string[] {
  const faults: string[] = [];
  const textOf = (node: SyntaxNode | null): string => (node ? expr.slice(node.from, node.to) : '');

  function select(selector: SyntaxNode): Series[] {
    const name = textOf(selector.getChild('Identifier'));
    let found = exported.filter(({ __name__ }) => __name__ === name);
    for (const matcher of selector.getChild('LabelMatchers')?.getChildren('UnquotedLabelMatcher') ?? []) {
      const [label, operator, quoted] = ['LabelName', 'MatchOp', 'StringLiteral'].map((part) =>
        textOf(matcher.getChild(part)),
      ) as [string, string, string];
      // A pattern must list whole values, so that each can be looked for.
      const values = quoted.slice(1, -1).split('|');
      for (const value of values)
        if (!found.some((series) => series[label] === value)) faults.push(`${name}{${label}="${value}"}`);
      found = found.filter((series) => values.includes(series[label] ?? '') !== operator.startsWith('!'));
    }
    if (found.length === 0) faults.push(textOf(selector));
    return found;
  }

  /** The labels that the result can have. */
  function labelsOf(node: SyntaxNode): Set<string> {
    if (node.type.isError) faults.push(`a syntax error at "${expr.slice(node.from)}"`);
    if (node.name === 'VectorSelector') return new Set(select(node).flatMap(Object.keys));
    const parts: Set<string>[] = [];
    for (let child = node.firstChild; child; child = child.nextSibling) parts.push(labelsOf(child));
    const modifier = node.getChild('AggregateModifier') ?? node.getChild('MatchingModifierClause');
    const named = modifier?.getChild('GroupingLabels')?.getChildren('LabelName').map(textOf) ?? [];
    for (const label of named)
      if (parts.some((part) => part.size > 0 && !part.has(label))) faults.push(`the label ${label}`);
    return new Set(node.name === 'AggregateExpr' ? named : parts.flatMap((part) => [...part]));
  }

  const labels = labelsOf(parser.parse(expr).topNode);
  return [...faults, ...shown.filter((label) => !labels.has(label)).map((label) => `the label ${label}`)];
}
