/** Claims and templates share one set of names in each project. */
export function claimKey(project: string, name: string): string {
  return `${project}/${name}`;
}

/** The name under which the device books hold an applied slice. */
export function sliceSource(name: string): string {
  return `slice/${name}`;
}
