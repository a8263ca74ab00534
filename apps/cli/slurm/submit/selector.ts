import type { NodeSummary } from '#client';
import { didYouMean, labelValue, NODE_NAME_LABEL, type SelectorTerm } from '#contracts';
import type { Options } from '../options/getopt.js';
import { hostNames } from '../options/values.js';
import { DEFAULT_PARTITION, featuresOf, PARTITION_LABEL } from '../partitions.js';

type Nodes = () => Promise<NodeSummary[]>;

function partitionTerms(options: Options): SelectorTerm[] {
  const values = options.text('partition')?.split(',') ?? [];
  const stray = values.find((name) => !name || !labelValue.safeParse(name).success);
  if (stray !== undefined) options.refuse('partition', `${JSON.stringify(stray)} is not a partition's name`);
  return values.length > 0 && !values.includes(DEFAULT_PARTITION)
    ? [{ key: PARTITION_LABEL, operator: 'in', values }]
    : [];
}

async function labelOf(
  typed: string,
  options: Options,
  nodes: Nodes,
): Promise<{ key: string; value: string }> {
  const [key = '', value] = typed.split('=');
  if (value !== undefined) return { key, value };
  const features = (await nodes()).flatMap(featuresOf);
  const [first, ...others] = features.filter(({ feature }) => feature === typed);
  const hint = (): string =>
    didYouMean(typed, new Set(features.map(({ feature }) => feature))) ||
    '; a label can be given as KEY=VALUE';
  if (!first) options.refuse('constraint', `no node has the feature ${JSON.stringify(typed)}${hint()}`);
  const rival = others.find((other) => other.key !== first.key);
  if (rival)
    options.refuse(
      'constraint',
      `${typed} could mean ${first.key}=${first.value} or ${rival.key}=${rival.value}; give one of those`,
    );
  return first;
}

/** Features joined by `&`, of which each may be a choice such as `(a100|h100)`. */
async function constraintTerms(options: Options, nodes: Nodes): Promise<SelectorTerm[]> {
  const all = options.text('constraint')?.replace(/\s/g, '').split(/[&,]/).filter(Boolean) ?? [];
  const terms: SelectorTerm[] = [];
  for (const typed of all) {
    const choice = /^\((.*)\)$/.exec(typed)?.[1] ?? typed;
    if (/[[\]()*]/.test(choice) || (choice === typed && choice.includes('|') && all.length > 1))
      options.refuse('constraint', 'is not supported in this form: use a&b, a|b or a&(b|c)');
    const labels = await Promise.all(choice.split('|').map((feature) => labelOf(feature, options, nodes)));
    const [key = '', other] = new Set(labels.map((label) => label.key));
    if (other)
      options.refuse(
        'constraint',
        `is not supported: ${choice} chooses between two labels, ${key} and ${other}`,
      );
    terms.push({ key, operator: 'in', values: labels.map(({ value }) => value) });
  }
  return terms;
}

export function nodeTerms(operator: SelectorTerm['operator'], names: readonly string[]): SelectorTerm[] {
  return names.length > 0 ? [{ key: NODE_NAME_LABEL, operator, values: [...names] }] : [];
}

/** Which nodes the job may have, and how many of them it names. */
export async function selectorOf(
  options: Options,
  nodes: Nodes,
): Promise<{ selector: SelectorTerm[]; namedNodes: number }> {
  const named = [...new Set(options.read('nodelist', hostNames))];
  const known = new Set(named.length > 0 ? (await nodes()).map(({ name }) => name) : []);
  const stranger = named.find((name) => !known.has(name));
  if (stranger) options.refuse('nodelist', `no node is named ${stranger}${didYouMean(stranger, known)}`);
  const selector = [
    ...partitionTerms(options),
    ...(await constraintTerms(options, nodes)),
    ...nodeTerms('in', named),
    ...nodeTerms('notin', options.read('exclude', hostNames) ?? []),
  ];
  return { selector, namedNodes: named.length };
}
