const PART = /(?:\[[^[\]]*\]|[^,[\]])+/g;
const RANGE = /^(\d{1,9})(?:-(\d{1,9}))?$/;

/**
 * The names in a Slurm host list, such as `gpu-[08-10,12],rack[1-2]n[1-4]`.
 * Nothing if it is malformed, or has more than `most` names.
 */
export function expandHostList(list: string, most: number): string[] | undefined {
  const parts = list.match(PART) ?? [];
  if (parts.join(',') !== list) return undefined;
  const hosts: string[] = [];
  for (const part of parts) {
    let names = [''];
    // Text and the insides of brackets take turns.
    for (const [at, piece] of part.split(/[[\]]/).entries()) {
      const endings = at % 2 === 0 ? [piece] : numbersIn(piece, most);
      if (!endings || hosts.length + names.length * endings.length > most) return undefined;
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    for (const name of names) hosts.push(name);
  }
  return hosts;
}

function numbersIn(ranges: string, most: number): string[] | undefined {
  const numbers: string[] = [];
  for (const range of ranges.split(',')) {
    const [, first = '', last = first] = RANGE.exec(range) ?? [];
    const count = Number(last) - Number(first) + 1;
    if (!first || count < 1 || numbers.length + count > most) return undefined;
    for (let step = 0; step < count; step++)
      numbers.push(String(Number(first) + step).padStart(first.length, '0'));
  }
  return numbers;
}

/** The names in their order, with runs such as `gpu-08,gpu-09` joined as `gpu-[08-09]`. */
export function formatHostList(names: readonly string[]): string {
  const groups: { stem: string; ranges: [first: string, last: string][] }[] = [];
  for (const name of names) {
    const [, stem = name, digits] = /^(.*\D)(\d{1,9})$/.exec(name) ?? [];
    const group = groups.at(-1);
    const range = group?.stem === stem ? group.ranges.at(-1) : undefined;
    if (!digits || !range) groups.push({ stem, ranges: digits ? [[digits, digits]] : [] });
    else if (digits === String(Number(range[1]) + 1).padStart(range[0].length, '0')) range[1] = digits;
    else group?.ranges.push([digits, digits]);
  }
  const parts = groups.map(({ stem, ranges }) => {
    const list = ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join();
    return /[,-]/.test(list) ? `${stem}[${list}]` : stem + list;
  });
  return parts.join();
}
