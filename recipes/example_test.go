package recipes_test

import (
	"fmt"
	"log"

	"ncclbuild/gencode"
	"ncclbuild/recipes"
)

// Which release would a K80 get with CUDA 11.8?
func ExampleCatalog_Choose() {
	catalog, err := recipes.Load()
	if err != nil {
		log.Fatal(err)
	}
	cuda, err := recipes.ParseVersion("11.8")
	if err != nil {
		log.Fatal(err)
	}
	setup := recipes.Setup{CUDA: cuda, Targets: gencode.ForGPUs(gencode.ByName("Tesla K80"))}
	release, err := catalog.Choose(setup, recipes.Requirements{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(release.Tag)
	// Output: v2.21.5-1
}
