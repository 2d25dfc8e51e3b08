"""Installing from a tarball, out of tree."""
import os

from harness import BUILD, ENVIRONMENT, ROOT, Case, checked


class Tarball(Case):
    def install(self, name, *options):
        """All in one build folder, so that nothing is compiled twice."""
        build, prefix = self.folder / "build", self.folder / name
        build.mkdir(exist_ok=True)
        source, = self.folder.glob("ptstub-*/")
        checked(source / "configure", f"--prefix={prefix}", "CFLAGS=-O0", *options, cwd=build)
        checked("make", "install", cwd=build)
        return prefix

    def test_it_installs_and_works_from_any_folder(self):
        checked("make", "distdir", f"distdir={self.folder}/ptstub-dist", cwd=BUILD)
        self.assertEqual(os.listdir(self.install("small", "--disable-client") / "bin"), ["ptstub"])
        prefix = self.install("whole")
        self.assertEqual(sorted(os.listdir(prefix / "share/man/man1")),
                         sorted(page.name for page in ROOT.glob("doc/*.1")))
        for name in ("ptstub", "ptscope"):
            self.assertIn("complete -o",
                          (prefix / "share/bash-completion/completions" / name).read_text())
        options = {"cwd": prefix / "share", "env": {**ENVIRONMENT, "PATH": f"{prefix}/bin"}}
        self.assertEqual(checked("ptscope", "run", "--keep=always", "-o", "b", "--", "/bin/true",
                                 **options), "")
        self.assertIn("(libc.so.6)", checked("ptscope", "dump", "b", **options))
